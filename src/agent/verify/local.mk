libagent_a_SOURCES += \
	%D%/check_run.c %D%/check_run.h \
	%D%/criteria.c %D%/criteria.h \
	%D%/detect.c %D%/detect.h \
	%D%/listing.c %D%/listing.h \
	%D%/outcome.c %D%/outcome.h \
	%D%/patch.c %D%/patch.h \
	%D%/roles.c %D%/roles.h \
	%D%/scripts.c %D%/scripts.h \
	%D%/shell_words.c %D%/shell_words.h \
	%D%/verify.c %D%/verify.h

nobase_dist_pkgdata_DATA += data/manifests.json data/roles.json
