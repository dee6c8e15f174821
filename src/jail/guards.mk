libcordon_a_SOURCES += \
	src/jail/diagnose.h \
	src/jail/filter.h \
	src/jail/freezer.c src/jail/freezer.h \
	src/jail/limits.h
