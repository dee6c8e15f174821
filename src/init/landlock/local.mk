cordon_init_SOURCES += \
	%D%/broker.c %D%/broker.h \
	%D%/call.c %D%/call.h \
	%D%/devices.c \
	%D%/metadata.c \
	%D%/ports.c %D%/ports.h \
	%D%/processes.c \
	%D%/rules.c %D%/rules.h \
	%D%/ruleset.c %D%/ruleset.h \
	%D%/segments.c \
	%D%/sockets.c
