/* SPDX-License-Identifier: MIT */
/* Tells what keeps a file from being a stage, more plainly than libbpf or the kernel would. */
#include "xdp/stage/object.h"

#include "pillion_stage.h"

#include <bpf/btf.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char entry_prefix[] = "pillion_stage_v";

__attribute__((format(printf, 2, 3))) static int refuse(const struct stage_object *object,
                                                        const char *format, ...)
{
    const int start =
        snprintf(object->message, PIPELINE_MESSAGE_SIZE, "the stage '%s' ", object->about->name);
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(object->message + start, PIPELINE_MESSAGE_SIZE - start, format, arguments);
    va_end(arguments);
    return -ENOEXEC;
}

static int refuse_damaged(const struct stage_object *object)
{
    return refuse(object, "is damaged or cut short; compile it again with clang");
}

static bool is_in_family(const char *section, const char *family)
{
    const size_t length = strlen(family);
    return strncmp(section, family, length) == 0 && (!section[length] || section[length] == '.');
}

bool stage_is_data(const char *section)
{
    return is_in_family(section, ".data") || is_in_family(section, ".rodata") ||
           is_in_family(section, ".bss");
}

static int check_entry(struct stage_object *object)
{
    const struct elf_file *file = &object->file;
    unsigned long version = 0;

    for (unsigned i = 0; i < file->symbol_count; i++) {
        Elf64_Sym *symbol = &file->symbols[i];
        const char *name = file->names + symbol->st_name;
        if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || symbol->st_shndx == SHN_UNDEF ||
            symbol->st_shndx == SHN_ABS)
            continue;
        const char *section = file->names + file->sections[symbol->st_shndx].sh_name;
        if (strcmp(section, ".text") != 0)
            return refuse(object,
                          "has '%.64s' in SEC(\"%.32s\"), as a program of its own would; a stage "
                          "is one function, without SEC: include <pillion_stage.h>, and start it "
                          "with PILLION_STAGE(frame, packet)",
                          name, section);
        if (symbol->st_info == ELF64_ST_INFO(STB_GLOBAL, STT_FUNC) &&
            strncmp(name, entry_prefix, strlen(entry_prefix)) == 0) {
            object->entry = symbol;
            version = strtoul(name + strlen(entry_prefix), NULL, 10);
        }
    }
    if (version == 0)
        return refuse(object, "has no stage function; include <pillion_stage.h>, and start one "
                              "with PILLION_STAGE(frame, packet)");
    if (version > PILLION_STAGE_VERSION)
        return refuse(object,
                      "was compiled with version %lu of pillion_stage.h, and this build knows up "
                      "to %d; use a newer Pillion, or compile it with this one's header",
                      version, PILLION_STAGE_VERSION);
    object->about->version = version;
    return 0;
}

/* The kernel sees one program, under the pipeline's licence, and lends it GPL-only helpers. */
static int check_licence(const struct stage_object *object)
{
    static const char *const compatible[] = {
        "GPL",          "GPL v2",       "GPL and additional rights",
        "Dual BSD/GPL", "Dual MIT/GPL", "Dual MPL/GPL",
    };
    const Elf64_Shdr *section = elf_file_section(&object->file, "license");

    for (size_t i = 0; section && i < sizeof(compatible) / sizeof(*compatible); i++) {
        const size_t size = strlen(compatible[i]) + 1;
        if (section->sh_type == SHT_PROGBITS && section->sh_size >= size &&
            memcmp(object->file.bytes + section->sh_offset, compatible[i], size) == 0)
            return 0;
    }
    return refuse(object, "states no licence that the kernel counts as GPL-compatible; add "
                          "'char licence[] SEC(\"license\") = \"Dual MIT/GPL\";', or \"GPL\"");
}

static const char *name_of(const struct btf *btf, uint32_t id)
{
    const struct btf_type *type = btf__type_by_id(btf, id);
    return type ? btf__name_by_offset(btf, type->name_off) : NULL;
}

static int read_btf(struct stage_object *object)
{
    const Elf64_Shdr *section = elf_file_section(&object->file, ".BTF");
    const Elf64_Shdr *extension = elf_file_section(&object->file, ".BTF.ext");

    if (!section || !extension)
        return refuse(object, "has no BTF; compile it with -g, and strip no more than "
                              "'llvm-strip -g' does");
    if (section->sh_type == SHT_PROGBITS && extension->sh_type == SHT_PROGBITS)
        object->btf = btf__new(object->file.bytes + section->sh_offset, section->sh_size);
    if (!object->btf ||
        !stage_has_sound_types(object->btf, object->file.bytes + extension->sh_offset,
                               extension->sh_size))
        return refuse_damaged(object);
    return 0;
}

/* The type of the variable or function with that name in that section, or NULL. */
static const struct btf_type *find_in(const struct btf *btf, const char *section, const char *name)
{
    const int id = btf__find_by_name_kind(btf, section, BTF_KIND_DATASEC);
    const struct btf_type *list = id > 0 ? btf__type_by_id(btf, id) : NULL;

    for (unsigned i = 0; list && i < btf_vlen(list); i++) {
        const uint32_t member = btf_var_secinfos(list)[i].type;
        const char *found = name_of(btf, member);
        if (found && strcmp(found, name) == 0)
            return btf__type_by_id(btf, btf__resolve_type(btf, member));
    }
    return NULL;
}

static int add_map(const struct stage_object *object, const char *name)
{
    struct stage_about *about = object->about;
    char alias[STAGE_ALIAS_SIZE];
    char other[STAGE_ALIAS_SIZE];

    if (strlen(name) >= STAGE_NAME_SIZE)
        return refuse(object, "has a map with a name of over %d characters, '%.64s'; shorten it",
                      STAGE_NAME_SIZE - 1, name);
    if (about->map_count == STAGE_MAX_MAPS)
        return refuse(object,
                      "has more than %d maps, counting each section of variables or constants as "
                      "one; merge some",
                      STAGE_MAX_MAPS);
    for (unsigned i = 0; i < about->map_count; i++)
        if (strcmp(stage_alias(name, alias), stage_alias(about->maps[i], other)) == 0)
            return refuse(object,
                          "has the maps '%s' and '%s', whose names the kernel cannot tell apart; "
                          "rename one",
                          about->maps[i], name);
    snprintf(about->maps[about->map_count++], STAGE_NAME_SIZE, "%s", name);
    return 0;
}

static int check_map(const struct stage_object *object, const char *name)
{
    const struct btf_type *fields = find_in(object->btf, ".maps", name);

    for (unsigned i = 0; fields && btf_is_struct(fields) && i < btf_vlen(fields); i++) {
        const char *field = btf__name_by_offset(object->btf, btf_members(fields)[i].name_off);
        if (field && strcmp(field, "pinning") == 0)
            return refuse(object,
                          "asks to pin the map '%.64s'; remove 'pinning', since the pipeline "
                          "keeps a stage's maps, and pillion_stage_map gives them",
                          name);
    }
    return add_map(object, name);
}

static bool is_linked(const char *section)
{
    return strcmp(section, ".text") == 0 || strcmp(section, ".maps") == 0 || stage_is_data(section);
}

/* The linker leaves the other sections out, and crashes on a reference to one. */
static int check_references(const struct stage_object *object, const Elf64_Shdr *relocations)
{
    const struct elf_file *file = &object->file;

    if (relocations->sh_type != SHT_REL ||
        !is_linked(file->names + file->sections[relocations->sh_info].sh_name))
        return 0;
    for (size_t i = 0; i < relocations->sh_size / sizeof(Elf64_Rel); i++) {
        const Elf64_Rel relocation = elf_file_relocation(file, relocations, i);
        const unsigned index = file->symbols[ELF64_R_SYM(relocation.r_info)].st_shndx;
        if (index == SHN_ABS)
            return refuse_damaged(object);
        const char *section = file->names + file->sections[index].sh_name;
        if (index != SHN_UNDEF && !is_linked(section))
            return refuse(object, "uses what is in SEC(\"%.32s\"); declare variables without SEC",
                          section);
    }
    return 0;
}

static int check_stack(const struct stage_object *object)
{
    const int use = stage_stack_use(&object->file, object->entry);

    if (use <= STAGE_MAX_STACK)
        return use < 0 ? use : 0;
    return refuse(object,
                  "needs at least %d bytes of stack, and may have %d, where each call takes a "
                  "multiple of 32; keep large values in a per-CPU array, and nest fewer calls",
                  use, STAGE_MAX_STACK);
}

static int check_symbol(const struct stage_object *object, const Elf64_Sym *symbol)
{
    const struct elf_file *file = &object->file;
    const char *name = file->names + symbol->st_name;

    if (!name[0] || symbol->st_shndx == SHN_ABS || ELF64_ST_TYPE(symbol->st_info) == STT_SECTION)
        return 0;
    if (symbol->st_shndx == SHN_UNDEF) {
        if (find_in(object->btf, ".ksyms", name) || find_in(object->btf, ".kconfig", name))
            return 0;
        return refuse(object,
                      "uses '%.64s' and does not define it; define it, since nothing of the "
                      "pipeline's or of a C library is linked to a stage",
                      name);
    }
    const char *section = file->names + file->sections[symbol->st_shndx].sh_name;
    if (strcmp(section, ".maps") == 0)
        return check_map(object, name);
    if (is_linked(section) || strcmp(section, "license") == 0 ||
        !(file->sections[symbol->st_shndx].sh_flags & SHF_ALLOC))
        return 0;
    return refuse(object,
                  "has '%.64s' in SEC(\"%.32s\"), which a stage cannot have; declare maps in "
                  "SEC(\".maps\"), and variables without SEC",
                  name, section);
}

static int list_maps(const struct stage_object *object)
{
    const struct elf_file *file = &object->file;
    int error = 0;

    object->about->map_count = 0;
    for (unsigned i = 0; i < file->symbol_count && !error; i++)
        error = check_symbol(object, &file->symbols[i]);
    for (unsigned i = 0; i < file->section_count && !error; i++) {
        const Elf64_Shdr *section = &file->sections[i];
        const char *name = file->names + section->sh_name;
        if (!stage_is_data(name) || section->sh_size == 0)
            continue;
        if (section->sh_size > STAGE_MAX_SIZE)
            return refuse(object, "has over %d MiB of variables in %.32s; move them into a map",
                          STAGE_MAX_SIZE >> 20, name);
        error = add_map(object, name);
    }
    return error;
}

int stage_object_open(struct stage_object *object, const void *bytes, struct stage_about *about,
                      char message[PIPELINE_MESSAGE_SIZE])
{
    *object = (struct stage_object){.about = about};
    object->message = message;
    if (about->size > STAGE_MAX_SIZE) {
        refuse(object, "is larger than %d MiB; shrink it with 'llvm-strip -g'",
               STAGE_MAX_SIZE >> 20);
        return -EFBIG;
    }
    int error = elf_file_open(&object->file, bytes, about->size);
    if (error == -ENOEXEC)
        return refuse(object, "is no BPF object for this machine; compile its source with "
                              "'clang -target bpf -O2 -g -c'");
    if (error == -EBADMSG)
        return refuse_damaged(object);
    if (!error)
        error = check_entry(object);
    if (!error)
        error = read_btf(object);
    if (!error)
        error = check_licence(object);
    if (!error)
        error = list_maps(object);
    for (unsigned i = 0; i < object->file.section_count && !error; i++)
        error = check_references(object, &object->file.sections[i]);
    return error ? error : check_stack(object);
}

void stage_object_close(struct stage_object *object)
{
    btf__free(object->btf);
    object->btf = NULL;
    elf_file_close(&object->file);
}
