libhost_a_SOURCES += \
	%D%/command.c %D%/command.h \
	%D%/pump.c %D%/pump.h \
	%D%/signals.c %D%/signals.h \
	%D%/streams.c %D%/streams.h \
	%D%/terminal.c %D%/terminal.h
