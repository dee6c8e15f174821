libtool_a_SOURCES += \
	%D%/changes.c %D%/changes.h \
	%D%/client.c %D%/client.h \
	%D%/diagnostics.c \
	%D%/documents.c %D%/documents.h \
	%D%/lsp.h \
	%D%/question.c \
	%D%/references.c \
	%D%/servers.c %D%/servers.h \
	%D%/service.c \
	%D%/session.c %D%/session.h

nobase_dist_pkgdata_DATA += data/queries/language-servers.json
