// For a preloaded library: finds the function of the C library that one of its own stands in for.

#include <errno.h>
#include <link.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

// Every function that is wrapped takes at most six integers or pointers.
typedef long (*function)(long, ...);

struct symbol_search {
  const char *name;
  bool is_past_us;
  function found;
};

static const ElfW(Dyn) *dynamic_section(const struct dl_phdr_info *object) {
  for (int at = 0; at < object->dlpi_phnum; at++)
    if (object->dlpi_phdr[at].p_type == PT_DYNAMIC)
      return (const void *)(object->dlpi_addr + object->dlpi_phdr[at].p_vaddr);
  return NULL;
}

static const void *dynamic_table(const struct dl_phdr_info *object, long tag) {
  for (const ElfW(Dyn) *entry = dynamic_section(object); entry && entry->d_tag; entry++)
    if (entry->d_tag == tag) {
      // The loader relocates these addresses only where the section is writable.
      uintptr_t address = entry->d_un.d_ptr;
      return (const void *)(address < object->dlpi_addr ? address + object->dlpi_addr : address);
    }
  return NULL;
}

static int search_object(struct dl_phdr_info *object, size_t size, void *data) {
  struct symbol_search *search = data;
  if (!search->is_past_us) {
    search->is_past_us = dynamic_section(object) == _DYNAMIC;
    return 0;
  }
  const uint32_t *table = dynamic_table(object, DT_GNU_HASH);
  if (!table) return 0;
  const ElfW(Sym) *symbols = dynamic_table(object, DT_SYMTAB);
  const char *names = dynamic_table(object, DT_STRTAB);
  const uint16_t *versions = dynamic_table(object, DT_VERSYM);
  const uint32_t *buckets = table + 4 + table[2] * (sizeof(ElfW(Addr)) / 4);
  const uint32_t *chains = buckets + table[0];
  uint32_t hash = 5381;
  for (const char *letter = search->name; *letter; letter++) hash = hash * 33 + *letter;
  for (uint32_t at = buckets[hash % table[0]]; at; at++) {
    if (symbols[at].st_shndx && !strcmp(names + symbols[at].st_name, search->name)) {
      search->found = (function)(object->dlpi_addr + symbols[at].st_value);
      bool is_default_version = !versions || !(versions[at] & 0x8000);
      if (is_default_version) break;
    }
    if (chains[at - table[1]] & 1) break;
  }
  return search->found != NULL;
}

static long not_implemented(long unused, ...) {
  errno = ENOSYS;
  return -1;
}

// As dlsym(RTLD_NEXT), which before glibc 2.34 needs libdl, allocates, and gives old versions.
static function next_definition(const char *name) {
  struct symbol_search search = {name, false, NULL};
  dl_iterate_phdr(search_object, &search);
  return search.found ? search.found : not_implemented;
}

#define REAL(name)                                \
  ({                                              \
    static function cached;                       \
    if (!cached) cached = next_definition(#name); \
    cached;                                       \
  })
