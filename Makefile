# `make help` lists the targets.

BUILD ?= build
CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wno-sign-conversion -Wstrict-prototypes
DIALECT := -std=c11 -D_GNU_SOURCE -Isrc -Iinclude
COMPILE = $(CC) $(DIALECT) $(WARNINGS) $(CFLAGS) $(CPPFLAGS) -fPIC -fvisibility=hidden -MMD -MP

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $(addsuffix /*.c,$1)))

ANALYSIS := $(call objects,$(addprefix src/,base trace plan store formats sim place swap planner report))

all: $(ANALYSIS)

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

C_FILES = $(shell find $(wildcard src include tests bench examples) -name '*.[ch]' -o -name '*.cpp')

format:
	clang-format -i $(C_FILES)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
