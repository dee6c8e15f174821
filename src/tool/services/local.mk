libtool_a_SOURCES += %D%/services.c %D%/services.h
