libhost_a_SOURCES += \
	%D%/git_gate.c %D%/git_gate.h \
	%D%/git_layer.c %D%/git_layer.h \
	%D%/git_live.c %D%/git_live.h \
	%D%/git_private.c %D%/git_private.h \
	%D%/git_state.c %D%/git_state.h \
	%D%/git_step.c %D%/git_step.h \
	%D%/git_sync.c %D%/git_sync.h \
	%D%/image.c %D%/image.h \
	%D%/sandbox.c %D%/sandbox.h \
	%D%/share.c %D%/share.h \
	%D%/tools.c %D%/tools.h \
	%D%/watch.c %D%/watch.h

nobase_dist_pkgdata_DATA += data/git-follow.sh
