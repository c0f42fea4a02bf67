#!/bin/bash
# Runs as root in the guest, which has 4 CPUs, in a folder with the packages and some sources.
# Each test goes on from where the last left off.
# shellcheck disable=SC2317 # The tests are called by name.

export WSD_REATTACH_MS=60000 # Emulated, a restart takes many seconds.

as() {
    local user=$1
    shift
    setpriv --reuid "$user" --regid "$user" --init-groups env HOME="/home/$user" \
        XDG_RUNTIME_DIR="/run/user/$(id -u "$user")" "$@"
}

status_is() {
    wsctl --socket "${2-/run/wsd/socket}" status --json | jq -e "$1" >/dev/null
}

soon() {
    local deadline=$((SECONDS + 60))
    until "$@"; do
        ((SECONDS < deadline)) || return 1
        sleep 0.2
    done
}

main_pid() {
    systemctl show --value -p MainPID wsd
}

# As the kernel has them.
pinned_cpus_are() {
    [[ $(grep -h Cpus_allowed_list /proc/"$(main_pid)"/task/*/status | awk '$2 !~ /[-,]/ { print $2 }' |
        sort -u | xargs) == "$1" ]]
}

has_logged() {
    [[ -n $(journalctl --quiet --no-pager "$@") ]]
}

# Keeps short jobs coming from two users while the command runs. The last argument of load is how
# many jobs may fail.
under_load() {
    local allowed=$1
    shift
    rm -f /tmp/stop
    as alice ./load /tmp/stop "$allowed" &
    local first=$!
    as bob env WSD_MODE=offload ./load /tmp/stop "$allowed" &
    local second=$!
    soon status_is '[.clients[] | select(.jobs_done > 10) | .uid] | unique | length == 2'
    "$@"
    soon status_is '[.clients[] | select(.jobs_done > 10)] | length == 2'
    touch /tmp/stop
    wait $first
    wait $second
}

test_installing_enables_the_socket_and_starts_no_daemon() {
    dpkg -i ./*.deb
    systemctl is-active wsd.socket
    [[ $(main_pid) == 0 && $(stat -c %G.%a /run/wsd/socket) == wsd.660 ]]
    useradd -m -G wsd alice
    useradd -m -G wsd bob
    useradd -m carol
}

test_two_members_run_the_module_guides_program_as_c_and_as_cxx() {
    local flags
    read -ra flags < <(pkg-config --cflags --libs wsclient)
    mkdir c cxx
    cc -O2 -shared -fPIC scale.c -o c/scale.so
    cc main.c "${flags[@]}" -o c/scale
    c++ -std=c++20 -shared -fPIC -x c++ scale.c -o cxx/scale.so
    c++ -std=c++20 -x c++ main.c "${flags[@]}" -o cxx/scale
    cc load.c "${flags[@]}" -o load
    [[ $(as alice env WSD_MODE=offload c/scale) == 1999998 ]]
    [[ $(as bob env WSD_MODE=offload cxx/scale) == 1999998 ]]
    status_is '[.workers[].chunks] | add > 0'
}

test_the_cmake_package_builds_the_examples() {
    ./cmake.sh examples cmake
    [[ $(as alice cmake/lambda/lambda) == 2 ]]
    [[ $(as bob env WSD_MODE=offload cmake/scale/program) == 1999998 ]]
}

test_it_is_unprivileged_and_hardened_and_still_pins_and_has_io_uring() {
    [[ $(stat -c %U /proc/"$(main_pid)") == wsd ]]
    systemd-analyze security --threshold=20 wsd.service
    status_is '.event_loop == "io_uring" and [.workers[].cpu] == [0, 2, 1, 3]'
    pinned_cpus_are '0 1 2 3'
    [[ $(systemctl show --value -p StatusText wsd) == 'Workers: 4, pinned' ]]
}

test_a_stranger_is_told_how_to_join_and_gets_an_unpinned_pool() {
    [[ $(as carol wsctl status 2>&1) == *"join the socket's group"* ]]
    [[ $(as carol c/scale) == 1999998 ]]
    [[ $(as carol wsctl status) == *"not pinned: the system has a pool too"* ]]
    kill "$(as carol wsctl status --json | jq .pid)"
}

test_a_crash_is_in_the_journal_with_its_fields() {
    mkdir crash
    cp c/scale crash
    sed 's/x\[i\] \*= factor/*(volatile float *)8 = factor/' scale.c | cc -shared -fPIC -x c - -o crash/scale.so
    local pid
    pid=$(main_pid)
    [[ $(as alice env WSD_MODE=offload crash/scale 2>&1) == *SIGSEGV* ]]
    soon has_logged WSD_CALLBACK=scale WSD_CLIENT_UID="$(id -u alice)" PRIORITY=3
    soon has_logged -u wsd --grep renewing
    [[ $(as alice c/scale) == 1999998 && $(main_pid) == "$pid" ]]
}

restart_thrice() {
    for _ in 1 2 3; do
        systemctl restart wsd
        soon status_is '[.clients[] | select(.jobs_done > 10)] | length == 2'
    done
}

test_restarting_under_load_fails_no_job() {
    under_load 0 restart_thrice
}

kill_it() {
    systemctl kill --signal KILL wsd
    soon has_logged -u wsd --grep 'Scheduled restart'
}

test_it_comes_back_from_a_kill() {
    systemctl reset-failed wsd
    under_load 1 kill_it
}

change_limits() {
    systemctl set-property --runtime wsd CPUQuota=150%
    systemctl reload wsd
    status_is '[.workers[].cpu] == [null, null] and (.unpinned | test("quota"))'
    systemctl set-property --runtime wsd CPUQuota=400% AllowedCPUs=1,3
    systemctl reload wsd
    status_is '[.workers[].cpu] == [1, 3]'
    pinned_cpus_are '1 3'
    # With no reload, this is noticed when the watchdog is next fed.
    systemctl set-property --runtime wsd CPUQuota= AllowedCPUs=0-3
    soon status_is '[.workers[].cpu] == [0, 2, 1, 3]'
    pinned_cpus_are '0 1 2 3'
}

test_the_pool_follows_its_quota_and_cpuset_under_load() {
    local pid
    pid=$(main_pid)
    under_load 0 change_limits
    [[ $(main_pid) == "$pid" ]]
}

test_a_reload_applies_the_file_or_fails_and_says_why() {
    echo 'smt = no' >>/etc/wsd/wsd.conf
    systemctl reload wsd
    status_is '[.workers[].cpu] == [0, 2]'
    cp /etc/wsd/wsd.conf good.conf
    echo 'wrokers = 1' >>/etc/wsd/wsd.conf
    if systemctl reload wsd; then false; fi
    soon has_logged -u wsd --grep "wsd.conf:[0-9]+: 'wrokers'"
    status_is '.workers | length == 2'
    cp good.conf /etc/wsd/wsd.conf
}

test_a_typo_at_the_start_is_named_and_mending_it_is_enough() {
    echo 'wrokers = 1' >>/etc/wsd/wsd.conf
    systemctl stop wsd.service
    for _ in {1..25}; do
        [[ $(as alice c/scale 2>&1) == *"wsd.conf:"*"'wrokers'"* ]]
    done
    [[ $(systemctl status wsd) == *"Status: "*"wsd.conf:"*"'wrokers'"* ]]
    cp good.conf /etc/wsd/wsd.conf
    [[ $(as alice c/scale) == 1999998 ]]
}

test_a_module_gets_its_library_from_a_home_that_the_daemon_cannot_see() {
    mkdir -p /home/alice/own/lib
    cp c/scale /home/alice/own
    echo 'float times(float x, float y) { return x * y; }' | cc -shared -fPIC -x c - -o /home/alice/own/lib/libtimes.so
    # shellcheck disable=SC2016
    sed 's/x\[i\] \*= factor/x[i] = times(x[i], factor)/; 1i float times(float, float);' scale.c |
        cc -shared -fPIC -x c - -L/home/alice/own/lib -ltimes -Wl,-rpath,'$ORIGIN/lib' -o /home/alice/own/scale.so
    [[ $(as alice env WSD_MODE=offload /home/alice/own/scale) == 1999998 ]]
}

test_a_client_whose_buffers_fill_the_memory_is_killed_and_the_daemon_is_not() {
    local flags pid status=0
    read -ra flags < <(pkg-config --cflags --libs wsclient)
    sed 's/n = 1000000/n = 100000000/; s/x\[i\] = (float)i/continue/; s/ws_disconnect(client)/fflush(stdout), getchar()/' \
        main.c | cc -O2 -x c - "${flags[@]}" -o c/huge
    pid=$(main_pid)
    mkfifo silence
    as alice env WSD_MODE=offload c/huge <>silence >filled &
    soon test -s filled
    echo f >/proc/sysrq-trigger # The kernel acts as if memory had run out.
    soon has_logged --dmesg --grep 'Killed process'
    has_logged --dmesg --grep 'Killed process [0-9]+ .huge.'
    wait $! || status=$?
    [[ $status == 137 && $(as alice c/scale) == 1999998 && $(main_pid) == "$pid" ]]
}

test_an_upgrade_under_load_keeps_the_settings_and_fails_no_job() {
    local pid
    pid=$(main_pid)
    under_load 0 dpkg -i wsd_*.deb
    status_is ".pid != $pid and (.workers | length) == 2"
}

test_the_watchdog_replaces_a_daemon_that_hangs() {
    local pid
    pid=$(main_pid)
    kill -STOP "$pid"
    soon has_logged -u wsd --grep 'Watchdog timeout'
    kill -CONT "$pid" || true
    soon status_is ".pid != $pid"
}

test_a_user_can_have_a_service_of_their_own() {
    systemctl start "user@$(id -u carol)"
    as carol systemctl --user enable --now wsd.socket
    [[ $(as carol env WSD_MODE=offload c/scale) == 1999998 ]]
    as carol mkdir -p /home/carol/.config/wsd
    echo 'workers = 3' >/home/carol/.config/wsd/wsd.conf
    as carol systemctl --user reload wsd
    status_is '.workers | length == 3' "/run/user/$(id -u carol)/wsd/socket"
}

test_purging_leaves_no_daemon_and_no_socket() {
    dpkg --purge wsd
    [[ $(main_pid) == 0 && ! -e /run/wsd/socket && ! -e /etc/wsd ]]
}

passed=0
failed=0
mapfile -t tests < <(grep -o '^test_[a-z_]*' "$0")
for test in "${tests[@]}"; do
    (
        set -ex
        "$test"
    ) >log 2>&1
    # shellcheck disable=SC2181 # In a condition, set -e would be off.
    if (($? == 0)); then
        echo "ok ${test#test_}"
        ((++passed))
    else
        tail -n 15 log
        journalctl --no-pager -u wsd -n 10
        echo "FAIL ${test#test_}"
        ((++failed))
        touch /tmp/stop
    fi
done
echo "$passed passed, $failed failed"
