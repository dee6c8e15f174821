libhost_a_SOURCES += \
	%D%/network.c %D%/network.h

include src/host/egress/config/local.mk
include src/host/egress/guests/local.mk
include src/host/egress/mirrors/local.mk

dist_man_MANS += man/cordon-network.7
