libcordon_a_SOURCES += \
	src/sandbox/git_sync.c src/sandbox/git_sync.h \
	src/sandbox/sandbox.c src/sandbox/sandbox.h

nobase_dist_pkgdata_DATA += data/git-follow.sh
