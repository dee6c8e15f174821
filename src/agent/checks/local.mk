libagent_a_SOURCES += \
	%D%/criteria.c %D%/criteria.h \
	%D%/detect.c %D%/detect.h \
	%D%/needs.c %D%/needs.h \
	%D%/results.c %D%/results.h \
	%D%/run.c %D%/run.h \
	%D%/scripts.c %D%/scripts.h \
	%D%/shell_words.c %D%/shell_words.h

nobase_dist_pkgdata_DATA += data/runners/detect.sh
