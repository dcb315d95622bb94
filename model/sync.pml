/* PostgreSQL's synchronous set: the store's record, the primary's order, the server's list, and the election.

   The invariants: a replica that is promoted has every acknowledged write; and until a disk is wiped, every such write
   is on the recorded primary and, unless the recorded set is empty, on one of its members.

   There are three replicas. Nothing is ever forced to act, so every lag and delay is covered. A manager keeps nothing
   outside the store, so its death is a delay too. The manager may list any standbys at any time, which covers `on`,
   `strict`, and edits of `sync` while a primary runs.

   Not modelled: liveness, a second primary (lock.pml rules that out), a promotion with `sync` off, --accept-loss,
   lineages, and a store that goes back. `make model` checks it; model/check lists the flaws. */

#ifndef WRITES
#define WRITES 2
#endif
#ifndef LISTS
#define LISTS 3                 /* the manager changes the list this often */
#endif
#ifndef PROMOTIONS
#define PROMOTIONS 2
#endif

/* FLAW takes one clause out of the protocol. Each leads to a promotion that loses a write. */
#define NO_FLAW 0
#define SHRINKS_AT_ONCE 1       /* the set becomes the new list, without a proof */
#define SET_NEVER_GROWS 2       /* a standby is listed before it is a member */
#define SET_OUTLIVES_LIST 3     /* the set stays while the list is empty */
#define ORDER_BEFORE_RECORD 4   /* the order is committed first */
#define NO_BARRIER 5            /* a list that is in force counts as proved */
#define EARLY_BARRIER 6         /* the barrier is set while an earlier list may still confirm */
#define ANY_PROOF_WILL_DO 7     /* the manager does not compare the proof's serial */
#define OLD_LIST_RETURNS 8      /* a halrm that restarts goes back to an earlier order */
#define ONE_MEMBER_WILL_DO 9    /* the election hears only some of the members */
#define WIPED_MEMBER_COUNTS 10  /* a member without data counts as heard */
#define PROMOTED_UNBLOCKED 11   /* a new primary acknowledges before the store has recorded it */
#define POSITION_LACKS_TERM 12  /* positions are compared by their length alone */
#ifndef FLAW
#define FLAW NO_FLAW
#endif

#define NOBODY 3
#define BIT(n) (1 << (n))
#define IN(n, set) ((set) & BIT(n))

/* The replicas. A set of writes has one bit for each. A term of 0 stands for no data. */
byte has[3], term[3] = 1;
byte written, acknowledged, promotions, lists;
bool wiped;

#define LENGTH(n) ((has[n] & 1) + (has[n] >> 1 & 1) + (has[n] >> 2 & 1))
#define POSITION(n) ((FLAW == POSITION_LACKS_TERM -> 0 : 4 * term[n]) + LENGTH(n))

/* The primary's server. Its own name in the list makes commits wait. */
byte primary = 0, fork;
bool led = true;                /* it knows its term, and admits standbys */
byte list;
byte fading;                    /* the standbys on earlier lists, which may still confirm */
bool fading_empty;              /* an earlier list was empty, so a commit may still wait for nobody */

/* The primary's halrm */
byte applied, barrier_serial, barrier, proved;
byte former_list;               /* only OLD_LIST_RETURNS uses it */

/* The store: the role's record, the order, and the report */
byte recorded = 0, origin = 1, members, listed, serial;
bool in_term = true;
byte ordered_list, ordered_serial;
byte reported_proof;

#define STREAMS(n) (primary != NOBODY && led && n != primary && term[n] && !(has[n] & ~has[primary]))
#define CONFIRMS(n) (STREAMS(n) && term[n] == term[primary])
#define ON_MEMBER(n) (IN(n, members) -> has[n] : 0)
#define ON_MEMBERS (ON_MEMBER(0) | ON_MEMBER(1) | ON_MEMBER(2))

inline lose_primary() {
    primary = NOBODY; in_term = false; led = false; fork = 0; list = 0; fading = 0; fading_empty = false;
    applied = 0; barrier_serial = 0; barrier = 0; proved = 0; former_list = 0;
    listed = 0; serial = 0; ordered_list = 0; ordered_serial = 0; reported_proof = 0
}

inline set_list(new) {
    if
    :: new != list -> fading = fading | list; fading_empty = fading_empty || !list; list = new
    :: else
    fi
}

#define MAY_LIST(new) (in_term && lists < LISTS && !IN(primary, new) && (new != listed || !serial))
inline relist(new) {
    lists++; serial = lists; listed = new;
    if
    :: FLAW == SHRINKS_AT_ONCE && members -> members = new
    :: FLAW == SET_NEVER_GROWS && new
    :: FLAW == SET_OUTLIVES_LIST && !new
    :: else -> members = (new && members -> members | new : 0)
    fi;
    printf("the record lists %d under serial %d, and its set is %d\n", listed, serial, members)
}

/* Whether the election may take n's answer for that of the last primary, or of a member. */
#define COVERS(winner, n) (term[n] && POSITION(winner) >= POSITION(n))
#define HEARD(winner, n) (!IN(n, members) || COVERS(winner, n) || (FLAW == WIPED_MEMBER_COUNTS && !term[n]))
#define OF_LAST_TERM(winner, n) (COVERS(winner, n) && (term[n] >= origin || FLAW == POSITION_LACKS_TERM))
#define VOUCHES(winner, n) (IN(n, members) && OF_LAST_TERM(winner, n))
#define ALL_HEARD(w) (FLAW == ONE_MEMBER_WILL_DO || (HEARD(w, 0) && HEARD(w, 1) && HEARD(w, 2)))
#define IS_SAFE(w) (OF_LAST_TERM(w, recorded) || (ALL_HEARD(w) && (VOUCHES(w, 0) || VOUCHES(w, 1) || VOUCHES(w, 2))))

#define REPLICA(n) \
    :: d_step { STREAMS(n) && has[n] != has[primary] && (term[n] == term[primary] || (fork & ~has[n])) -> \
        has[n] = has[n] | (has[primary] & ~has[n] & -(has[primary] & ~has[n])); \
        printf("%d receives, and has writes %d\n", n, has[n]) } \
    :: d_step { STREAMS(n) && term[n] != term[primary] && !(fork & ~has[n]) -> \
        term[n] = term[primary]; printf("%d reaches the new timeline\n", n) } \
    :: d_step { primary != NOBODY && led && n != primary && !STREAMS(n) -> \
        has[n] = has[primary]; term[n] = term[primary]; printf("%d is rewound or cloned\n", n) } \
    :: d_step { !wiped && n != primary -> wiped = true; has[n] = 0; term[n] = 0; printf("%d loses its data\n", n) } \
    :: d_step { CONFIRMS(n) && IN(n, list | fading) && (has[n] & ~fork & ~acknowledged) -> \
        acknowledged = acknowledged | has[n]; printf("%d confirms writes %d\n", n, has[n]) } \
    :: d_step { CONFIRMS(n) && IN(n, list) && barrier_serial && barrier_serial == applied && proved != applied && \
                (FLAW == NO_BARRIER || !(barrier & ~has[n])) -> \
        proved = applied; printf("%d has passed the barrier of serial %d\n", n, proved) } \
    :: d_step { primary == NOBODY && promotions < PROMOTIONS && term[n] && IS_SAFE(n) -> \
        printf("%d is promoted with writes %d, where %d are acknowledged\n", n, has[n], acknowledged); \
        assert(!(acknowledged & ~has[n])); \
        promotions++; primary = n; fork = has[n]; list = (FLAW == PROMOTED_UNBLOCKED -> 0 : BIT(n)) }

#define LIST(new) \
    :: d_step { MAY_LIST(new) -> relist(new) } \
    :: d_step { FLAW == ORDER_BEFORE_RECORD && MAY_LIST(new) && ordered_serial == serial -> \
        ordered_list = new; ordered_serial = lists + 1; printf("the order lists %d\n", new) }

active proctype cluster() {
    do
    REPLICA(0)
    REPLICA(1)
    REPLICA(2)

    /* The server. A copy reports no write of a timeline whose term it does not know, so those are left out. */
    :: d_step { primary != NOBODY && (led || !list) && written < WRITES ->
        has[primary] = has[primary] | BIT(written); written++; printf("%d has writes %d\n", primary, has[primary]) }
    :: d_step { primary != NOBODY && (!list || fading_empty) && (has[primary] & ~fork & ~acknowledged) ->
        acknowledged = acknowledged | has[primary]; printf("writes %d are acknowledged at once\n", has[primary]) }
    :: d_step { fading || fading_empty -> fading = 0; fading_empty = false; printf("the list is in force\n") }
    :: d_step { primary != NOBODY -> printf("the primary on %d dies\n", primary); lose_primary() }

    /* Its halrm */
    :: d_step { in_term && !led -> led = true; term[primary] = promotions + 1; printf("the primary learns its term\n") }
    :: d_step { led && ordered_serial > applied ->
        former_list = (FLAW == OLD_LIST_RETURNS -> list : 0);
        applied = ordered_serial; barrier_serial = 0; barrier = 0; set_list(ordered_list);
        printf("the server is given list %d\n", list) }
    :: d_step { applied && list && barrier_serial != applied && (FLAW == EARLY_BARRIER || !(fading || fading_empty)) ->
        barrier_serial = applied; barrier = has[primary]; printf("the barrier is at writes %d\n", barrier) }
    :: d_step { led && (reported_proof != proved || origin != term[primary]) ->
        reported_proof = proved; origin = term[primary]; printf("the report proves serial %d\n", proved) }
    :: d_step { barrier_serial || proved ->
        barrier_serial = 0; barrier = 0; proved = 0; printf("halrm restarts\n");
        if
        :: FLAW == OLD_LIST_RETURNS -> set_list(former_list)
        :: else
        fi }

    /* The manager */
    LIST(0)
    LIST(1)
    LIST(2)
    LIST(3)
    LIST(4)
    LIST(5)
    LIST(6)
    :: d_step { ordered_serial < serial ->
        ordered_list = listed; ordered_serial = serial; printf("the order lists %d\n", listed) }
    :: d_step { listed && members != listed && reported_proof &&
                (reported_proof == serial || FLAW == ANY_PROOF_WILL_DO) ->
        members = listed; printf("the record's set is %d\n", members) }
    :: d_step { primary != NOBODY && !in_term ->
        in_term = true; recorded = primary; origin = term[primary]; members = 0;
        printf("the record names %d as the primary\n", primary) }

    /* A flaw has to do real harm to be caught, so only the true protocol is held to the record. */
    :: FLAW == NO_FLAW && !wiped && ((acknowledged & ~has[recorded]) || (members && (acknowledged & ~ON_MEMBERS))) ->
        printf("the record is false\n"); assert(false)
    od
}
