libimage_a_SOURCES += \
	%D%/http.c %D%/http.h \
	%D%/login.c %D%/login.h \
	%D%/manifest.c %D%/manifest.h \
	%D%/registry.c %D%/registry.h
