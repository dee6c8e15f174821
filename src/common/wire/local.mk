libcommon_a_SOURCES += \
	%D%/bpf.c %D%/bpf.h \
	%D%/channel.c %D%/channel.h \
	%D%/cover.c %D%/cover.h \
	%D%/helper.c %D%/helper.h \
	%D%/json.c %D%/json.h \
	%D%/landlock.h \
	%D%/mark.c %D%/mark.h \
	%D%/plan.c %D%/plan.h \
	%D%/ports.h \
	%D%/retrieval.h \
	%D%/setup.c %D%/setup.h \
	%D%/step.h \
	%D%/tool.c %D%/tool.h \
	%D%/unpack.h \
	%D%/watch.c %D%/watch.h

UNIT_TESTS += tests/common/unit_channel
