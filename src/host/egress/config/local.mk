libhost_a_SOURCES += \
	%D%/builder.c %D%/builder.h \
	%D%/credential.c %D%/credential.h \
	%D%/relays.c \
	%D%/sources.c %D%/sources.h \
	%D%/trust.c
