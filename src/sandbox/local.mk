libcordon_a_SOURCES += \
	src/host/sandbox/git_sync.c src/host/sandbox/git_sync.h \
	src/host/sandbox/sandbox.c src/host/sandbox/sandbox.h

nobase_dist_pkgdata_DATA += data/git-follow.sh
