.PHONY: uninstall image dist deb chart

# Through the environment, so that any character may be in them.
install uninstall: export INSTALL_ROOT = $(DESTDIR)$(PREFIX)

install: all ## Install the program, man pages and completions under PREFIX (/usr/local), inside DESTDIR if set
	packaging/install $(BUILD)/databake "$$INSTALL_ROOT"

uninstall: ## Remove what `make install` put there
	packaging/uninstall "$$INSTALL_ROOT"

image: all ## Build databake's own container image, as the OCI layout build/image
	rm -rf $(BUILD)/image
	packaging/image $(BUILD)/databake $(BUILD)/image

dist: all ## Pack a tarball that runs on any Linux without root, into build/dist
	packaging/dist $(BUILD)/databake $(BUILD)/dist

deb: all ## Pack a Debian package, into build/dist
	packaging/deb $(BUILD)/databake $(BUILD)/dist

chart: ## Pack the node driver's Helm chart, into build/dist
	PATH="$$PATH:$${DATABAKE_TOOLS:-/opt/databake-tools}/bin" helm package packaging/helm/databake -d $(BUILD)/dist
