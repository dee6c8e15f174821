libcordon_a_SOURCES += \
	src/common/base/alloc.c src/common/base/alloc.h \
	src/common/base/buf.c src/common/base/buf.h \
	src/common/base/clock.c src/common/base/clock.h \
	src/common/base/cpu.c src/common/base/cpu.h \
	src/common/base/error.c src/common/base/error.h \
	src/common/base/fd.c src/common/base/fd.h \
	src/common/base/fs.c src/common/base/fs.h \
	src/common/base/install.c src/common/base/install.h \
	src/common/base/json.c src/common/base/json.h \
	src/common/base/json_scan.c src/common/base/json_scan.h \
	src/common/base/path.c src/common/base/path.h \
	src/common/base/process.c src/common/base/process.h \
	src/common/base/remark.c src/common/base/remark.h \
	src/common/base/strv.c src/common/base/strv.h \
	src/common/base/table.c src/common/base/table.h \
	src/common/base/text.c src/common/base/text.h \
	src/common/base/units.c src/common/base/units.h

UNIT_TESTS += tests/unit/base
