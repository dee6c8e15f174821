libtool_a_SOURCES += %D%/client.c %D%/client.h
