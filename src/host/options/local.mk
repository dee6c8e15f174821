libhost_a_SOURCES += \
	%D%/cli.c %D%/cli.h \
	%D%/jail_options.c %D%/jail_options.h \
	%D%/open_box.c %D%/open_box.h \
	%D%/print.c %D%/print.h \
	%D%/trust.c %D%/trust.h
