// Each of AMD's headers that Coxa lacks is a link to this one. The compiler would otherwise go on to
// /usr/include, and mix another release's declarations with these.
#error \
    "Coxa's headers lack this one of AMD's. Include a public header, such as <hip/hip_runtime.h>, or build with AMD's headers."
