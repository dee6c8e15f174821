libhost_a_SOURCES += \
	%D%/diagnose.c %D%/diagnose.h \
	%D%/facts.c %D%/facts.h \
	%D%/try.c

UNIT_TESTS += tests/host/jail/unit_diagnose
