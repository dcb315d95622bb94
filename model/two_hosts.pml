/* Two hosts with no witness: the rules of hacrm/two_hosts/, the two etcd members, and one resource.

   The invariants: the resource never runs on both hosts; no store commits while it lacks an acknowledged commit; and
   from every state, a run without faults ends with both hosts paired and armed, with no operator.

   There is no time. Nothing is ever forced to act, and silence may be declared at any moment, which covers every lag
   and every cut cable. An answer may be lost, or taken in after its giver has changed or rebooted. A fence's
   confirmation and an operator's word are true when given, and may be taken in after the other is on again.

   A node may run the resource from the commit of its order until it gives it up or loses power. An entry that was never
   acknowledged, and that a member keeps when it goes alone, is the same as a first commit afterwards.

   Not modelled: who wins the race, a third member, a session's file that lags or is lost, a record without its data,
   clones, and the inside of Raft. `make model` checks it; model/check-two-hosts lists the flaws. */

#ifndef FAULTS
#define FAULTS 3                /* so many power losses, fences of a live host, restarts, leavings and slow learners */
#endif

/* CASE admits a fault that may cost commits. The resource still runs once, under the assumption that is named. */
#define PLAIN 0                 /* `confirm-off` is given only on an armed host, and no disk is lost */
#define UNARMED_WORD 1          /* it is given on any host; see STAYS_OFF and MUST_HEAR */
#define WIPE 2                  /* one host loses its data and its record; see MAY_BE_WIPED */
#ifndef CASE
#define CASE PLAIN
#endif

/* FLAW takes one clause out of the protocol, or one assumption away. */
#define NO_FLAW 0
#define SILENCE_FREES 1         /* a silent node's epoch is ended */
#define ALONE_BEFORE_OFF 2      /* a host goes alone when it calls the device */
#define FORCE_DROPS_TAIL 3      /* a member that goes alone keeps only what it knows to be committed */
#define BOOTED_FENCES 4         /* a host that is not armed fences, and goes alone */
#define BOOTED_GOES_ALONE 5     /* a host that is not armed goes alone after silence */
#define ARMS_UNPROMISED 6       /* any answer of a partner arms */
#define LATE_CONFIRMATION 7     /* a confirmation counts after a new promise */
#define PAIRED_UNTRIED 8        /* PAIRED is recorded before a commit has needed both */
#define LEAVES_ARMED 9          /* a leaving host stays armed */
#define INVITES_EARLY 10        /* the other host is invited before the verdict is committed */
#define STARTS_ON_HEARING 11    /* a booted host runs its member when it hears the other, not when it is heard */
#define PROMOTES_EARLY 12         /* a learner is promoted while it may still run on data that its host has dropped */
#define WORD_REVIVES 13         /* a restarted manager forgets that an answer has voided the operator's word */
#define WORD_WHILE_LEAVING 14   /* a leaving host takes the operator's word */
#define WORD_BEFORE_ANSWER 15   /* the word is taken while a question is open */
#define NEVER_ABANDONS 16       /* a host waits for ever for a voter that has gone */
#define ON_TOO_SOON 17          /* STAYS_OFF is not assumed */
#define ON_BUT_CUT_OFF 18       /* MUST_HEAR is not assumed */
#define WIPED_TOO_SOON 19       /* MAY_BE_WIPED is not assumed */
#ifndef FLAW
#define FLAW NO_FLAW
#endif

#define OTHER(h) (1 - (h))
#define BIT(h) (1 << (h))

#define JOINING 0
#define PAIRED 1
#define ALONE 2

#define TO_FORCE 1              /* what is left of a takeover */
#define TO_RECORD 2

#define CURRENT 1               /* a set of data: the one that the record names, */
#define FALLBACK 2              /* or the last complete one */

#define ONLY 1                  /* what a set of data says of the members: there is one, */
#define LISTS_LEARNER 2         /* a learner is listed too, */
#define LEARNS 3                /* this one is that learner, and may lack any commit, */
#define VOTES 4                 /* or both vote */

#define FRESH 1                 /* an operator's word */
#define VOID 2

typedef Host {
    unsigned up : 1;
    unsigned runs : 1;          /* its node may be running the resource */
    unsigned member : 2;        /* its member runs on this set of data */

    /* The record */
    unsigned stage : 2;
    unsigned named : 1;         /* it names a set of data, which may not exist yet */
    unsigned takeover : 2;
    unsigned ending : 1;
    unsigned generation : 1;
    unsigned founding : 1;

    /* The session */
    unsigned armed : 1;
    unsigned serving : 1;
    unsigned welcomed : 1;      /* the other host has invited this session, or given it a promise */
    unsigned word : 2;

    /* The manager's memory */
    unsigned leaving : 1;
    unsigned confirmed : 1;     /* a device's confirmation is on its way */
    unsigned tried : 1;         /* a commit has needed the invited member */

    /* The answer that is on its way to it */
    unsigned its_stage : 2;
    unsigned its_serving : 1;
    unsigned its_leaving : 1;

    unsigned unnamed : 1;       /* its member still runs on data that the record has dropped */
    unsigned overruled : 1;     /* it was confirmed off on a host that was not armed, and that is not settled yet */
}
Host host[2];

typedef Data {
    unsigned members : 3;       /* 0 stands for no data */
    unsigned claims : 2;        /* these nodes have an order for the resource, or are awaited in a new generation */
    unsigned behind : 1;        /* it lacks an acknowledged commit */
    unsigned tail : 1;          /* it does not know that its last entry is committed; only FORCE_DROPS_TAIL sets it */
}
Data data[4];
#define SET(h, which) (2 * (h) + (which) / 2)
#define OWN(h) data[2 * (h)]
#define RUNNING(h) SET(h, host[h].member)

/* Ids are only compared, so `tidy` renumbers them by age. 0 is none, and a host's present session is 1. */
byte ids[20];
#define ADDRESSEE(h) ids[5 * (h)]
#define ITS_SESSION(h) ids[5 * (h) + 1]         /* 0 while no answer is on its way */
#define APPLICANT(h) ids[5 * (h) + 2]           /* the last answer was of this session, which wants to join */
#define WATCHED(h) ids[5 * (h) + 3]             /* the addressee when the device was called */
#define ITS_ADDRESSEE(h) ids[5 * OTHER(h) + 4]
#define LEARNER(set) ids[10 + (set)]
#define PAIRING(h) ids[14 + (h)]
#define ITS_PAIRING(h) ids[16 + (h)]
#define APPLICANTS_PAIRING(h) ids[18 + (h)]
byte ranks[4];
#define RANK(h) ranks[h]
#define ITS_RANK(h) ranks[2 + (h)]

byte faults;
bool begun;                     /* a commit has been acknowledged */
bool excused;                   /* commits may be lost, because of what CASE admits */
bool wiped;
bool runs_once = true, has_every_commit = true, recovers = true;
byte i, j, used, round, turn;   /* these are 0 between steps */

/* The confirmed host stays off until the word has been taken in. */
#define STAYS_OFF(h) (FLAW != ON_TOO_SOON && host[OTHER(h)].word == FRESH && !host[OTHER(h)].armed)
/* In each boot until one of the two has given way, it hears the other host within lock_timeout. */
#define MUST_HEAR(h) (FLAW != ON_BUT_CUT_OFF && host[h].overruled)
/* The other host has been paired or alone at least once. Commits are kept if it is paired now, and has them all. */
#define MAY_BE_WIPED(h) (FLAW == WIPED_TOO_SOON || RANK(OTHER(h)))

#define EACH(from, to, action) i = from; do :: i < to -> action; i++ :: else -> break od; i = 0
#define WHEN(condition, action) if :: condition -> action :: else fi

inline renumber(from, to, taken) {
    used = taken;
    EACH(from, to, used = used | (1 << ids[i]) >> 1);
    do
    :: used & (used + 1) ->
        j = 1;
        do :: used & 1 << (j - 1) -> j++ :: else -> break od;
        EACH(from, to, ids[i] = ids[i] - (ids[i] > j));
        used = used & ((1 << (j - 1)) - 1) | used >> j << (j - 1)
    :: else -> break
    od;
    used = 0; j = 0
}

inline tidy() {
    renumber(0, 5, 1);
    renumber(5, 10, 1);
    renumber(10, 20, 0);
    do
    :: ranks[0] > 1 && ranks[1] > 1 && ranks[2] != 1 && ranks[3] != 1 ->
        EACH(0, 4, ranks[i] = ranks[i] - (ranks[i] > 0))
    :: else -> break
    od;
    skip
}

/* The members */

#define MEMBERS(h) (host[h].member -> data[RUNNING(h)].members : 0)
#define TOGETHER (MEMBERS(0) + MEMBERS(1) >= VOTES + LEARNS && LEARNER(RUNNING(0)) == LEARNER(RUNNING(1)))
#define COMMITS(h) (MEMBERS(h) == ONLY || MEMBERS(h) == LISTS_LEARNER || TOGETHER)
#define LEADING(h) (MEMBERS(h) == LEARNS -> RUNNING(OTHER(h)) : RUNNING(h))
#define CLAIMS(h) data[LEADING(h)].claims

inline erase(set) {
    data[set].members = 0; data[set].claims = 0; data[set].behind = 0; data[set].tail = 0; LEARNER(set) = 0
}

inline move(from, to) {
    data[to].members = data[from].members; data[to].claims = data[from].claims; data[to].behind = data[from].behind;
    data[to].tail = data[from].tail; LEARNER(to) = LEARNER(from); erase(from)
}

inline stop_member(h) {
    WHEN(host[h].unnamed, erase(2 * h));
    host[h].member = 0; host[h].unnamed = 0
}

inline commit(h, added, freed) {
    has_every_commit = excused || !data[LEADING(h)].behind;
    assert(has_every_commit);
    j = (CLAIMS(h) | (added)) & ~(freed); begun = true;
    EACH(0, 4, data[i].behind = data[i].members && !excused);
    data[RUNNING(h)].claims = j; data[RUNNING(h)].behind = 0; data[RUNNING(h)].tail = 0;
    if
    :: TOGETHER ->
        i = RUNNING(OTHER(h));
        data[i].claims = j; data[i].behind = 0; data[i].tail = FLAW == FORCE_DROPS_TAIL;
        data[i].members = VOTES; data[RUNNING(h)].members = VOTES
    :: else
    fi;
    i = 0; j = 0
}

/* rules.py */

inline end_takeover(h) {
    host[h].takeover = 0; host[h].ending = 0; host[h].generation = 0; host[h].founding = 0
}

inline give_way(h) {
    printf("%d gives way\n", h);
    if
    :: host[h].founding || host[h].unnamed || !OWN(h).members -> stop_member(h); erase(2 * h)
    :: else -> move(2 * h, 2 * h + 1); host[h].member = (host[h].member -> FALLBACK : 0)
    fi;
    WHEN(host[h].founding, RANK(h) = 0);
    end_takeover(h);
    host[h].stage = JOINING; host[h].named = 0; PAIRING(h) = 0;
    ADDRESSEE(h) = 0; host[h].armed = 0; host[h].serving = 0; host[h].tried = 0; host[h].overruled = 0
}

inline go_alone(h, ends, complete) {
    printf("%d records ALONE\n", h);
    if
    :: host[h].stage == JOINING ->
        host[h].member = host[h].member == FALLBACK; host[h].unnamed = 0;
        move(2 * h + 1, 2 * h); host[h].founding = !OWN(h).members
    :: else
    fi;
    host[h].takeover = TO_FORCE; host[h].ending = ends; host[h].generation = !(complete) && !host[h].founding;
    RANK(h) = RANK(h) + ((complete) -> 1 : 2);     /* the code adds more than 2 */
    host[h].stage = ALONE; host[h].named = 1; PAIRING(h) = 0;
    ADDRESSEE(h) = 0; host[h].armed = 0; host[h].serving = 1
}

#define STAGES(h, own, its) (host[h].stage == own && host[h].its_stage == its)
#define OUTRANKS(h) (host[h].serving != host[h].its_serving -> host[h].serving : \
                     (RANK(h) != ITS_RANK(h) -> RANK(h) > ITS_RANK(h) : h == 0))
#define PARTNERS(h) ((host[h].stage == PAIRED || host[h].its_stage == PAIRED) && PAIRING(h) == ITS_PAIRING(h))

inline lose_answer(h) {
    ITS_SESSION(h) = 0; ITS_ADDRESSEE(h) = 0; ITS_PAIRING(h) = 0; ITS_RANK(h) = 0;
    host[h].its_stage = 0; host[h].its_serving = 0; host[h].its_leaving = 0
}

inline answer(h) {
    printf("%d answers %d\n", OTHER(h), h);
    ITS_SESSION(h) = 1; ITS_ADDRESSEE(h) = ADDRESSEE(OTHER(h)) == 1;
    ITS_PAIRING(h) = PAIRING(OTHER(h)); ITS_RANK(h) = RANK(OTHER(h)); host[h].its_stage = host[OTHER(h)].stage;
    host[h].its_serving = host[OTHER(h)].serving; host[h].its_leaving = host[OTHER(h)].leaving
}

inline with_partner(h) {
    if
    :: host[h].stage == JOINING ->
        printf("%d records PAIRED\n", h);
        host[h].stage = PAIRED; RANK(h) = ITS_RANK(h);
        WHEN(host[h].member == FALLBACK, host[h].member = 0);
        erase(2 * h + 1)        /* the code keeps it, but never goes back to it */
    :: else
    fi;
    if
    :: host[h].its_leaving -> go_alone(h, 0, 1)
    :: else ->
        ADDRESSEE(h) = ITS_SESSION(h); host[h].overruled = 0;
        WHEN(host[h].its_stage == PAIRED && (ITS_ADDRESSEE(h) == 1 || FLAW == ARMS_UNPROMISED), host[h].armed = 1)
    fi
}

inline hear(h) {
    printf("%d takes the answer in\n", h);
    host[h].word = (FLAW == WORD_REVIVES && host[h].word -> VOID : 0);
    APPLICANT(h) = (host[h].its_stage == JOINING && !host[h].its_leaving -> ITS_SESSION(h) : 0);
    APPLICANTS_PAIRING(h) = (APPLICANT(h) -> ITS_PAIRING(h) : 0);
    WHEN(ITS_ADDRESSEE(h) == 1 || FLAW == STARTS_ON_HEARING && PARTNERS(h), host[h].welcomed = 1);
    if
    :: STAGES(h, ALONE, ALONE) && OUTRANKS(h)
    :: host[h].stage == ALONE && host[h].its_stage != ALONE -> host[h].serving = 1; host[h].overruled = 0
    :: host[h].stage != JOINING && host[h].its_stage == ALONE -> give_way(h)
    :: STAGES(h, JOINING, ALONE) ->
        if
        :: ITS_ADDRESSEE(h) == 1 && ITS_PAIRING(h) && ITS_PAIRING(h) != PAIRING(h) && !host[h].leaving ->
            printf("%d accepts the invitation, and names new data\n", h);
            PAIRING(h) = ITS_PAIRING(h); host[h].named = 1; host[h].overruled = 0;
            if
            :: host[h].member == CURRENT && LEARNER(2 * h) == PAIRING(h) -> host[h].unnamed = 1
            :: else -> host[h].member = host[h].member & FALLBACK; host[h].unnamed = 0; erase(2 * h)
            fi
        :: else
        fi
    :: host[h].leaving
    :: PARTNERS(h) -> with_partner(h)
    :: STAGES(h, JOINING, PAIRED)
    :: STAGES(h, PAIRED, JOINING) || OUTRANKS(h) -> go_alone(h, 0, host[h].its_stage == JOINING && host[h].armed)
    :: else
    fi;
    lose_answer(h)
}

inline take_confirmation(h) {
    printf("%d takes the device's confirmation in\n", h);
    if
    :: (host[h].armed || FLAW == BOOTED_FENCES && host[h].stage == PAIRED) &&
       (ADDRESSEE(h) == WATCHED(h) || FLAW == LATE_CONFIRMATION) -> go_alone(h, 1, 1)
    :: else
    fi;
    host[h].confirmed = 0; WATCHED(h) = 0
}

/* verdicts.py. In a new generation, the manager awaits every node whose epoch has not been ended. */
inline record_takeover(h) {
    printf("%d commits its verdict\n", h);
    commit(h, 3 * host[h].generation, host[h].ending << OTHER(h));
    end_takeover(h)
}

/* tender.py */

#define LEADS(h) (host[h].stage == ALONE && host[h].serving && host[h].member == CURRENT && \
                  (!host[h].takeover || FLAW == INVITES_EARLY && host[h].takeover == TO_RECORD))
#define INVITED(h) (APPLICANT(h) && ADDRESSEE(h) == APPLICANT(h) && PAIRING(h) == LEARNER(2 * h))
#define ACCEPTED(h) (INVITED(h) && APPLICANTS_PAIRING(h) == PAIRING(h))
#define IDLE(h) (!host[h].named || host[h].stage == ALONE && !host[h].serving)
#define WELCOME(h) (host[h].stage == ALONE || host[h].welcomed)
#define MAY_JOIN(h) (MEMBERS(OTHER(h)) == LISTS_LEARNER)    /* a new member takes whichever id is listed */
#define FOLLOWS(h) (!host[h].unnamed || FLAW == PROMOTES_EARLY)

inline invite(h) {
    printf("%d lists a new learner, and invites it\n", h);
    EACH(10, 20, ids[i] = ids[i] + (ids[i] > 0));
    OWN(h).members = LISTS_LEARNER; LEARNER(2 * h) = 1; PAIRING(h) = 1; ADDRESSEE(h) = APPLICANT(h)
}

inline abandon(h) {
    printf("%d abandons the voter\n", h);
    end_takeover(h); host[h].takeover = TO_FORCE; PAIRING(h) = 0; ADDRESSEE(h) = 0; host[h].tried = 0
}

/* In a d_step, the first option that is open is taken. */
inline tend(h) {
    if
    :: host[h].member && (IDLE(h) || host[h].member == FALLBACK || host[h].unnamed) ->
        printf("%d stops its member\n", h); stop_member(h)
    :: IDLE(h)
    :: host[h].stage != JOINING && !host[h].founding && !OWN(h).members -> printf("%d has no data\n", h)
    :: host[h].takeover == TO_FORCE ->
        printf("%d makes its member the only one\n", h);
        WHEN(!OWN(h).members, OWN(h).behind = begun; OWN(h).claims = BIT(h));
        OWN(h).behind = OWN(h).behind || OWN(h).tail; OWN(h).tail = 0;
        OWN(h).members = ONLY; LEARNER(2 * h) = 0; host[h].member = CURRENT; host[h].takeover = TO_RECORD
    :: host[h].takeover && FLAW != INVITES_EARLY -> record_takeover(h)
    :: !host[h].member && WELCOME(h) && OWN(h).members -> printf("%d starts its member\n", h); host[h].member = CURRENT
    :: !host[h].member && WELCOME(h) && MAY_JOIN(h) ->
        printf("%d joins as a learner\n", h);
        host[h].member = CURRENT; OWN(h).members = LEARNS; OWN(h).behind = !excused;
        LEARNER(2 * h) = LEARNER(RUNNING(OTHER(h)))
    :: !LEADS(h)
    :: OWN(h).members == VOTES && !host[h].tried && TOGETHER && FLAW != PAIRED_UNTRIED ->
        printf("%d makes a commit that needs both\n", h); commit(h, 0, 0); host[h].tried = 1
    :: OWN(h).members == VOTES && ACCEPTED(h) && (host[h].tried || FLAW == PAIRED_UNTRIED) ->
        printf("%d records PAIRED\n", h);
        host[h].stage = PAIRED; host[h].armed = 1; host[h].welcomed = 1; host[h].serving = 0; host[h].tried = 0
    :: OWN(h).members == VOTES -> WHEN(FLAW != NEVER_ABANDONS, abandon(h))
    :: APPLICANT(h) && !(OWN(h).members == LISTS_LEARNER && INVITED(h)) -> invite(h)
    :: ACCEPTED(h) && FOLLOWS(OTHER(h)) && MEMBERS(OTHER(h)) == LEARNS && LEARNER(RUNNING(OTHER(h))) == PAIRING(h) ->
        printf("%d promotes the learner\n", h); OWN(h).members = VOTES
    :: else
    fi
}

/* Faults */

inline end_session(h) {
    EACH(5 * OTHER(h), 5 * OTHER(h) + 5, ids[i] = ids[i] + (ids[i] > 0));
    ITS_ADDRESSEE(h) = 0; ADDRESSEE(h) = 0;
    host[h].armed = 0; host[h].serving = 0; host[h].welcomed = 0; host[h].word = 0; host[h].leaving = 0
}

inline end_manager(h) {
    lose_answer(h); APPLICANT(h) = 0; APPLICANTS_PAIRING(h) = 0; WATCHED(h) = 0;
    host[h].confirmed = 0; host[h].tried = 0; host[h].word = FLAW == WORD_REVIVES && host[h].word;
    WHEN(host[h].takeover && host[h].stage == ALONE, host[h].takeover = TO_FORCE);
    WHEN(host[h].stage == ALONE, ADDRESSEE(h) = 0)
}

inline lose_power(h) {
    end_manager(h); end_session(h); stop_member(h); host[h].up = 0; host[h].runs = 0
}

#define ME host[_pid]
#define IT host[OTHER(_pid)]
#define DECIDES(h) (!host[h].generation)
#define FAULT (faults < FAULTS)

active [2] proctype machine() {
    do
    :: d_step { !ME.up && !STAYS_OFF(_pid) -> ME.up = 1; printf("%d boots\n", _pid) }

    /* The keeper */
    :: d_step { ME.up && IT.up -> answer(_pid); tidy() }
    :: d_step { ITS_SESSION(_pid) -> hear(_pid); tidy() }
    :: d_step { ME.up && ME.stage == ALONE && !ME.serving && !MUST_HEAR(_pid) ->
        printf("%d hears nothing, and serves\n", _pid); lose_answer(_pid); ME.serving = 1; tidy() }
    :: d_step { FLAW == BOOTED_GOES_ALONE && ME.up && ME.stage == PAIRED && !ME.armed -> go_alone(_pid, 0, 1); tidy() }

    /* The tender, and its timeouts */
    :: d_step { ME.up -> tend(_pid); tidy() }
    :: d_step { LEADS(_pid) && OWN(_pid).members == VOTES && FLAW != NEVER_ABANDONS -> abandon(_pid); tidy() }
    :: d_step { LEADS(_pid) && OWN(_pid).members == LISTS_LEARNER && APPLICANT(_pid) && FAULT ->
        faults++; invite(_pid); tidy() }
    :: d_step { FLAW == INVITES_EARLY && ME.takeover == TO_RECORD && COMMITS(_pid) -> record_takeover(_pid); skip }

    /* The sentry, or the elected manager */
    :: d_step { ME.up && !ME.confirmed && (ME.armed || ME.serving || FLAW == BOOTED_FENCES) && (FAULT || !IT.up) ->
        faults = faults + IT.up; ME.confirmed = 1; WATCHED(_pid) = ADDRESSEE(_pid);
        WHEN(FLAW != ALONE_BEFORE_OFF, printf("%d switches the other off\n", _pid); lose_power(OTHER(_pid)));
        tidy() }
    :: d_step { ME.confirmed -> take_confirmation(_pid); tidy() }

    /* The operator */
    :: d_step { ME.up && !IT.up && !ME.word && ME.stage != ALONE && (ME.armed || CASE == UNARMED_WORD) ->
        printf("%d is told that the other is off\n", _pid); ME.word = FRESH }
    :: d_step { ME.word == FRESH && ME.stage != ALONE && (!ME.leaving || FLAW == WORD_WHILE_LEAVING) ->
        printf("%d takes the operator's word\n", _pid);
        WHEN(!ME.armed && CASE == UNARMED_WORD, excused = true; IT.overruled = 1);
        WHEN(FLAW != WORD_BEFORE_ANSWER, lose_answer(_pid));
        ME.word = 0; go_alone(_pid, 1, ME.armed == 1); tidy() }

    /* The resource. A node's word and the end of its earlier boot's epoch both need its own member. */
    :: d_step { COMMITS(_pid) && !CLAIMS(_pid) && (DECIDES(_pid) || TOGETHER && DECIDES(OTHER(_pid))) ->
        printf("%d is ordered to run the resource\n", _pid); commit(_pid, BIT(_pid), 0);
        ME.runs = 1; runs_once = !IT.runs; assert(runs_once) }
    :: d_step { COMMITS(_pid) ->
        printf("%d commits that it runs nothing\n", _pid); commit(_pid, 0, BIT(_pid)); ME.runs = 0 }
    :: d_step { FLAW == SILENCE_FREES && COMMITS(_pid) ->
        printf("%d ends the silent node's epoch\n", _pid); commit(_pid, 0, BIT(OTHER(_pid))) }

    /* Faults */
    :: d_step { ME.up && FAULT -> faults++; printf("%d loses power\n", _pid); lose_power(_pid); tidy() }
    :: d_step { ME.up && !ME.leaving && FAULT ->
        faults++; printf("%d restarts its manager\n", _pid); end_manager(_pid); tidy() }
    :: d_step { ME.up && !ME.leaving && ME.stage != ALONE && FAULT ->
        faults++; printf("%d is leaving\n", _pid); ME.leaving = 1; ME.armed = ME.armed && FLAW == LEAVES_ARMED }
    :: d_step { ME.leaving -> printf("%d has left, and is off\n", _pid); lose_power(_pid); tidy() }
    :: d_step { ME.leaving ->
        printf("%d has left, and starts a new manager\n", _pid); end_manager(_pid); end_session(_pid); tidy() }
    :: d_step { CASE == WIPE && !wiped && !ME.up && MAY_BE_WIPED(_pid) ->
        printf("%d loses its disk\n", _pid); wiped = true;
        excused = IT.stage != PAIRED || OWN(OTHER(_pid)).behind;
        erase(2 * _pid); erase(2 * _pid + 1); end_takeover(_pid);
        ME.stage = JOINING; ME.named = 0; RANK(_pid) = 0; PAIRING(_pid) = 0; tidy() }
    od
}

#define HEALED (host[0].armed && host[1].armed && TOGETHER && ADDRESSEE(0) == 1 && ADDRESSEE(1) == 1)

/* The hosts take turns. Every state is a start, so what is still on its way may as well be taken in first. */
active proctype healing() {
    do
    :: d_step { (FLAW == NO_FLAW || FLAW == NEVER_ABANDONS || FLAW == PROMOTES_EARLY) &&
                host[0].up && host[1].up && !host[0].leaving && !host[1].leaving ->
        printf("the faults end\n");
        do
        :: round == 40 || HEALED && !ITS_SESSION(0) && !ITS_SESSION(1) && !host[0].confirmed && !host[1].confirmed ->
            break
        :: else ->
            turn = round % 2; round++;
            WHEN(host[turn].confirmed, take_confirmation(turn));
            WHEN(!ITS_SESSION(turn), answer(turn));
            hear(turn); tend(turn)
        od;
        recovers = HEALED; assert(recovers); round = 0; turn = 0; tidy() }
    od
}
