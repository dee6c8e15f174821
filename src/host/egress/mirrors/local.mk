libhost_a_SOURCES += \
	%D%/cargo.c \
	%D%/go.c \
	%D%/maven.c \
	%D%/mirror.c %D%/mirror.h \
	%D%/npm.c \
	%D%/pip.c
