libhost_a_SOURCES += \
	%D%/command.h \
	%D%/escapes.c %D%/escapes.h \
	%D%/guard.c %D%/guard.h \
	%D%/pump.c %D%/pump.h \
	%D%/signals.c %D%/signals.h \
	%D%/streams.c %D%/streams.h \
	%D%/terminal.c %D%/terminal.h

UNIT_TESTS += tests/host/jail/unit_escapes
