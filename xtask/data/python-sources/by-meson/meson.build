project('by-meson', 'c')
answer = shared_library('answer', 'answer.c', install: true)
import('python').find_installation(pure: false).extension_module('by_meson', 'module.c', link_with: answer, install: true)
