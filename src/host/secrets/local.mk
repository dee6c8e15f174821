libhost_a_SOURCES += \
	%D%/guest_scrub.c %D%/guest_scrub.h \
	%D%/scrub.c %D%/scrub.h \
	%D%/settings.c %D%/settings.h
