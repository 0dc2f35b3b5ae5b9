/* The standard OCI annotations that say what a dataset is. */
#pragma once

#define ANNOTATION_TITLE "org.opencontainers.image.title"
#define ANNOTATION_DESCRIPTION "org.opencontainers.image.description"
#define ANNOTATION_LICENSES "org.opencontainers.image.licenses"
