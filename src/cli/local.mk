libcordon_a_SOURCES += \
	src/cli/cli.c src/cli/cli.h

cordon_SOURCES += \
	src/cli/main.c
