add_library(base STATIC alloc.c buf.c)
