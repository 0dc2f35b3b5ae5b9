VERSION := 0.2.0
PREFIX ?= /usr/local
BUILD ?= build
CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config

PACKAGES := libarchive libcrypto libssl jansson libcurl zlib libzstd liblzma liblz4 libdeflate libgit2 libnfs expat yaml-0.1 fuse3 \
	libxxhash libutf8proc mount libnghttp2 libprotobuf-c
# clang 14 calls a variable unused when only its cleanup uses it.
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wold-style-definition -Wformat=2 \
	-Wno-missing-field-initializers -Wvla -Wundef -Wwrite-strings $(if $(CI)$(WERROR),-Werror) \
	$(if $(findstring clang,$(CC)),-Wno-unused-variable)
SANITIZERS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)
# Expanded on use, so that `make deps` runs before the libraries are there.
SOURCE_FLAGS = -std=c11 -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -DDATABAKE_VERSION='"$(VERSION)"' -Iinclude -isystem $(BUILD)/generated \
	$(eval PACKAGE_FLAGS ?= $(shell $(PKG_CONFIG) --cflags $(PACKAGES)))$(PACKAGE_FLAGS) $(CPPFLAGS)
COMPILE = $(CC) $(SOURCE_FLAGS) $(WARNINGS) $(SANITIZERS) -pthread -fstack-protector-strong $(CFLAGS)
LIBRARIES = $(shell $(PKG_CONFIG) --libs $(PACKAGES)) -lbz2 $(LDLIBS)

SOURCES := $(sort $(shell find src oci -name '*.c' 2>/dev/null))
CLI_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(filter src/cli/%,$(SOURCES)))
GENERATED := $(patsubst src/node/%.proto,$(BUILD)/generated/%.pb-c.c,$(wildcard src/node/*.proto))
LIBRARY_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(filter-out src/cli/%,$(SOURCES))) $(GENERATED:.c=.o)
LIBRARY := $(BUILD)/libdatabake.a
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*.c))

.PHONY: all install clean help unit-tests
all: $(BUILD)/databake ## Build build/databake

$(BUILD)/databake: $(CLI_OBJECTS) $(LIBRARY)
	$(COMPILE) $(LDFLAGS) -o $@ $^ $(LIBRARIES)

$(LIBRARY): $(LIBRARY_OBJECTS)
	@rm -f $@
	@$(AR) rcs $@ $^

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -MMD -MP -c -o $@ $<

# The header is made together with the source.
$(GENERATED): $(BUILD)/generated/%.pb-c.c: src/node/%.proto
	@mkdir -p $(@D)
	protoc-c --proto_path=$(<D) --c_out=$(@D) $<
$(GENERATED:.c=.o): %.o: %.c
	$(COMPILE) -w -c -o $@ $<
$(BUILD)/obj/src/node/csi.o: $(GENERATED)

unit-tests: $(UNIT_TESTS)
$(BUILD)/tests/unit/%: tests/unit/%.c $(LIBRARY)
	@mkdir -p $(@D)
	$(COMPILE) -MMD -MP $(LDFLAGS) -o $@ $< $(LIBRARY) $(LIBRARIES) -lcmocka

clean: ## Remove the build directory
	rm -rf $(BUILD)

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/\1\t\2/p' $(MAKEFILE_LIST) | expand -t 21

-include tests/rules.mk bench/rules.mk packaging/rules.mk
-include $(CLI_OBJECTS:.o=.d) $(LIBRARY_OBJECTS:.o=.d) $(UNIT_TESTS:=.d)
