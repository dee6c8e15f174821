libhost_a_SOURCES += \
	%D%/editable.c %D%/editable.h \
	%D%/grants.c %D%/grants.h \
	%D%/landlock.c \
	%D%/namespaces.c \
	%D%/tier.c %D%/tier.h

nobase_dist_pkgdata_DATA += data/landlock.json
dist_man_MANS += man/cordon-tiers.7
