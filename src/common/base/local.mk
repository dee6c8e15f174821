libcommon_a_SOURCES += \
	%D%/alloc.c %D%/alloc.h \
	%D%/buf.c %D%/buf.h \
	%D%/clock.c %D%/clock.h \
	%D%/compat.h \
	%D%/data.c %D%/data.h \
	%D%/error.c %D%/error.h \
	%D%/fd.c %D%/fd.h \
	%D%/freezer.c %D%/freezer.h \
	%D%/fs.c %D%/fs.h \
	%D%/glob.c \
	%D%/install.c %D%/install.h \
	%D%/interrupt.c %D%/interrupt.h \
	%D%/json.c %D%/json.h \
	%D%/json_check.c %D%/json_check.h \
	%D%/json_scan.c %D%/json_scan.h \
	%D%/kernel.c %D%/kernel.h \
	%D%/mounts.c %D%/mounts.h \
	%D%/parallel.c %D%/parallel.h \
	%D%/path.c %D%/path.h \
	%D%/process.c %D%/process.h \
	%D%/remark.c %D%/remark.h \
	%D%/strv.c %D%/strv.h \
	%D%/table.c %D%/table.h \
	%D%/text.c %D%/text_utf8.c %D%/text.h \
	%D%/thread.c %D%/thread.h \
	%D%/units.c %D%/units.h

UNIT_TESTS += tests/common/unit_base
