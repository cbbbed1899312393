fn main() {
    // They are embedded by a macro, which cannot tell Cargo that one was added.
    println!("cargo::rerun-if-changed=src/admin/assets");
    println!("cargo::rerun-if-changed=config/agents");
}
