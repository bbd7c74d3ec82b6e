# Installing. The tree holds no absolute path, so it can be moved.

PREFIX ?= /usr/local
VERSION := $(shell sed -n 's/.*EBB_VERSION "\(.*\)"/\1/p' src/base/version.h)
# What the manual links to outside docs/. \x28 is an opening parenthesis, which make would count.
LINKED := $(sort $(shell grep -oP '\x28\.\./\K[\w./]+' -h docs/*.md))
SHARE := $(addprefix $(BUILD)/,lib/pkgconfig/ebbtide.pc share/man/man1/ebbtide.1 \
           share/bash-completion/completions/ebbtide) \
         $(patsubst %,$(BUILD)/%,$(wildcard include/ebbtide/*.h)) \
         $(patsubst %,$(BUILD)/share/doc/ebbtide/%,README.md CHANGELOG.md $(wildcard docs/* $(LINKED)))
INSTALLED := $(patsubst $(BUILD)/%,%,$(COMMAND) $(LIBRARY) $(ADAPTER) $(SHARE))
OWN_DIRECTORIES := lib/ebbtide include/ebbtide share/doc/ebbtide

.PHONY: install uninstall

$(BUILD)/lib/pkgconfig/ebbtide.pc: packaging/ebbtide.pc src/base/version.h
	@mkdir -p $(@D)
	sed 's/@VERSION@/$(VERSION)/' $< >$@

$(BUILD)/share/man/man1/ebbtide.1: packaging/manual packaging/ebbtide.1 $(COMMAND)
	@mkdir -p $(@D)
	$^ >$@

$(BUILD)/share/bash-completion/completions/ebbtide: packaging/completion.bash
	install -D -m 644 $< $@

$(BUILD)/include/%: include/%
	install -D -m 644 $< $@

$(BUILD)/share/doc/ebbtide/%: %
	install -D -m 644 $< $@

# The shell gets the place through its environment, so it may hold any character.
install uninstall: export ROOT = $(DESTDIR)$(PREFIX:~/%=$(HOME)/%)

install: $(addprefix $(BUILD)/,$(INSTALLED)) ## Install into PREFIX (/usr/local), below any DESTDIR
	@umask 022; for file in $(INSTALLED); do \
	    case $$file in bin/* | *.so) mode=755 ;; *) mode=644 ;; esac; \
	    install -D -m $$mode $(BUILD)/$$file "$$ROOT/$$file" || exit; \
	done
	@echo "Installed in $$ROOT. 'ebbtide doctor' says what works here."

uninstall: ## Remove it from there
	@for name in $(OWN_DIRECTORIES) $(INSTALLED); do rm -rf "$$ROOT/$$name" || exit; done
