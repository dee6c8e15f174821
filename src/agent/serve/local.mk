libagent_a_SOURCES += \
	%D%/mcp.c %D%/mcp.h \
	%D%/mcp_environment.c %D%/mcp_environment.h \
	%D%/mcp_inbox.c %D%/mcp_inbox.h \
	%D%/mcp_tools.c %D%/mcp_tools.h \
	%D%/rpc.c %D%/rpc.h

nobase_dist_pkgdata_DATA += data/prompts/mcp.json
