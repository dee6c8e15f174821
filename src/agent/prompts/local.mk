libagent_a_SOURCES += %D%/prompts.c %D%/prompts.h

nobase_dist_pkgdata_DATA += data/prompts/agent.txt data/prompts/guided.txt data/prompts/verdicts.txt
