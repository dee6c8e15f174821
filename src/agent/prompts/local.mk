libagent_a_SOURCES += %D%/front_matter.c %D%/front_matter.h %D%/prompts.c %D%/prompts.h

nobase_dist_pkgdata_DATA += data/prompts/agent.txt data/prompts/conversation.txt \
	data/prompts/guided.txt data/prompts/verdicts.txt
