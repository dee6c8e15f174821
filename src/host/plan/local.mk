libhost_a_SOURCES += \
	%D%/builder.h \
	%D%/devices.c %D%/devices.h \
	%D%/explain.c \
	%D%/git.c \
	%D%/glob.c \
	%D%/grants.c \
	%D%/hide.c \
	%D%/identity.c \
	%D%/image.c \
	%D%/lend.c %D%/lend.h \
	%D%/make.c %D%/make.h \
	%D%/owners.c \
	%D%/paths.c \
	%D%/secrets.c \
	%D%/settings.c \
	%D%/toolchains.c

nobase_dist_pkgdata_DATA += data/gpu.json
