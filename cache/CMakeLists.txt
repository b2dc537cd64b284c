add_library(cache STATIC admin.c change.c db.c directory.c evict.c fault.c freshness.c tags.c
            frame.c intents.c
            recover.c reports.c scan.c selection.c store.c tables.c verify.c writer.c)
target_link_libraries(cache PUBLIC base PkgConfig::LMDB PkgConfig::SODIUM PkgConfig::XXHASH
                      Threads::Threads)
