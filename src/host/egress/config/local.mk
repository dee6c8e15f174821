libhost_a_SOURCES += \
	%D%/builder.c %D%/builder.h \
	%D%/relays.c \
	%D%/trust.c
