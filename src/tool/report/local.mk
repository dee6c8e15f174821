libtool_a_SOURCES += \
	%D%/check.c %D%/check.h \
	%D%/hook.c \
	%D%/junit.c \
	%D%/lines.c %D%/lines.h \
	%D%/sink.c %D%/sink.h

nobase_dist_pkgdata_DATA += \
	data/runners/jest.cjs \
	data/runners/node-test.cjs \
	data/runners/preload.cjs \
	data/runners/python/unittest/__init__.py \
	data/runners/reports.json \
	data/runners/start.sh \
	data/runners/wrap.sh
