libhost_a_SOURCES += \
	%D%/command.c \
	%D%/jail.c %D%/jail.h \
	%D%/launch.c %D%/launch.h \
	%D%/session.c %D%/session.h

dist_man_MANS += man/cordon-jail.7
