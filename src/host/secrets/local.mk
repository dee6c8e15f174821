libhost_a_SOURCES += \
	%D%/cache.c %D%/cache.h \
	%D%/find.c %D%/find.h \
	%D%/rules.c %D%/rules.h \
	%D%/scan.c %D%/scan.h \
	%D%/scrub.c %D%/scrub.h \
	%D%/settings.c %D%/settings.h \
	%D%/tracked.c %D%/tracked.h

nobase_dist_pkgdata_DATA += data/secrets.json

UNIT_TESTS += tests/host/secrets/unit_secrets
