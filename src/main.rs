//! The `helm-operator` binary. The code is in the library, so that `cargo test --lib` can test it.

fn main() -> std::process::ExitCode {
    // This cannot be in the library, which `make build` compiles without knowing that it will be linked statically.
    #[cfg(all(target_os = "linux", target_env = "gnu", target_feature = "crt-static"))]
    use_built_in_name_services();
    helm_operator::main()
}

/// Keeps a static glibc from loading the modules that /etc/nsswitch.conf names, which bring the machine's own glibc with
/// them. A binary with glibc 2.36 dies of SIGFPE when it loads `mdns4_minimal` beside glibc 2.39.
#[cfg(all(target_os = "linux", target_env = "gnu", target_feature = "crt-static"))]
#[expect(unsafe_code)]
fn use_built_in_name_services() {
    use std::ffi::{c_char, c_int};

    unsafe extern "C" {
        fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
    }
    // SAFETY: The strings are constants that end in NUL, and no other thread runs yet.
    unsafe {
        __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr());
        // This one is asked for the home folder if HOME is not set.
        __nss_configure_lookup(c"passwd".as_ptr(), c"files".as_ptr());
    }
}
