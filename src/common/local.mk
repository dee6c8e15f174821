include src/common/base/local.mk
include src/common/digest/local.mk
include src/common/git/local.mk
include src/common/netrules/local.mk
include src/common/pattern/local.mk
include src/common/wire/local.mk
