libcommon_a_SOURCES += \
	%D%/protocol.c %D%/protocol.h \
	%D%/proxies.c %D%/proxies.h \
	%D%/rule.c %D%/rule.h \
	%D%/url.c %D%/url.h
