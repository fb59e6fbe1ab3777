//! shmem4py, built by pip from what set-up has downloaded.

use ferrite_tests::have;

use crate::support::User;

#[test]
fn shmem4py_builds_and_runs_on_one_host_and_two() {
    if !have(&["target/wheels/shmem4py-1.0.0.tar.gz"]) {
        return;
    }
    let user = User::new();
    let install = r#"
        ln -s "$REPOSITORY/target/wheels" "$REPOSITORY/tests/projects/python/app.py" .
        export PATH=$TREE/bin:$PATH PIP_NO_INDEX=1 PIP_FIND_LINKS=wheels CFLAGS='-O0 -g0'
        python3 -m venv venv && . venv/bin/activate
        pip install --no-cache-dir shmem4py 'numpy<2' --no-compile"#;
    user.shell(install).run().exits_with(0);

    let run = r#"
        PATH=$TREE/bin:$PWD/venv/bin:$PATH
        oshrun -n 4 python app.py
        "#;
    for job in [user.shell(run), user.shell(run).env("SHMEM_SPLIT_HOSTS", "2,2")] {
        job.run().succeeds().prints("PE 0 got 3").prints("PE 2 got 1");
    }
}
