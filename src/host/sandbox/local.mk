libhost_a_SOURCES += \
	%D%/git_sync.c %D%/git_sync.h \
	%D%/sandbox.c %D%/sandbox.h

nobase_dist_pkgdata_DATA += data/git-follow.sh
