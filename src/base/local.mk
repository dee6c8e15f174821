libcordon_a_SOURCES += \
	src/base/alloc.c src/base/alloc.h \
	src/base/buf.c src/base/buf.h \
	src/base/clock.c src/base/clock.h \
	src/base/cpu.c src/base/cpu.h \
	src/base/error.c src/base/error.h \
	src/base/fd.c src/base/fd.h \
	src/base/fs.c src/base/fs.h \
	src/base/install.c src/base/install.h \
	src/base/json.c src/base/json.h \
	src/base/json_scan.c src/base/json_scan.h \
	src/base/path.c src/base/path.h \
	src/base/process.c src/base/process.h \
	src/base/remark.c src/base/remark.h \
	src/base/strv.c src/base/strv.h \
	src/base/table.c src/base/table.h \
	src/base/text.c src/base/text.h \
	src/base/units.c src/base/units.h

UNIT_TESTS += tests/unit/base
