libcommon_a_SOURCES += \
	%D%/curl_route.c %D%/curl_route.h \
	%D%/protocol.c %D%/protocol.h \
	%D%/proxies.c %D%/proxies.h \
	%D%/rule.c %D%/rule.h \
	%D%/url.c %D%/url.h
