"""Ways to ask for each behaviour, written by a language model.

Each entry has the wordings for training, then those that only the evaluation may use.
"""

WORDINGS = {
    "stand": (
        """stand still; stand up; stand upright; stop; stop walking; stop moving; halt; freeze;
        don't move; stay; stay where you are; hold still; stay in place; stand in place; wait;
        wait here; rest; idle; be still; stand straight; get up; rise to your feet; come to a stop;
        do nothing; stop running; lower your arms; put your hands down; keep your position;
        a person stands still; stand at ease; stand normally; pause; remain standing""",
        """stay put; keep still; come to a halt; remain motionless; stand there quietly;
        stop right there; someone is standing in one spot; get back up on your feet""",
    ),
    "walk": (
        """walk forward; walk ahead; walk straight; go forward; move forward; go straight ahead;
        start walking; keep walking; take a walk; go for a walk; stroll; advance; step forward;
        walk on; walk normally; walk slowly; walk at a normal pace; head forward; go ahead; go;
        proceed forward; march forward; walk in a straight line; a person walks forward; move on;
        take some steps forward; amble along; walk to the front; travel ahead on foot; forward""",
        """stroll straight ahead; walk onward; begin to walk; move ahead at a walking pace;
        someone is walking along; take a leisurely walk; pace forward; please walk forwards""",
    ),
    "jog": (
        """jog forward; run; run forward; run ahead; start running; start jogging; go for a run;
        keep running; run straight; jog straight ahead; trot; run fast; hurry; hurry up; sprint;
        move quickly; go fast; dash forward; rush ahead; speed up to a run; break into a jog;
        a person jogs forward; a person is running; run in a straight line; jog along; go faster;
        take a light run; race forward; jog at a steady pace""",
        """go for a jog; run straight ahead; begin to run; break into a run; trot forward;
        someone is jogging along; move ahead at a running pace; hurry forward""",
    ),
    "walk backward": (
        """walk backwards; walk back; go backward; move backward; step back; step backwards;
        back up; back away; back off; reverse; retreat; go back; move back; walk in reverse;
        take some steps back; start walking backward; keep walking backwards; backpedal; backward;
        a person walks backward; move to the rear; go in reverse; step away backwards;
        walk backward slowly; retreat a few steps; shuffle backwards; head backward""",
        """take a few steps backward; back up slowly; move in reverse; retreat backwards;
        someone is walking backwards; step to the rear; go backwards please; pace backward""",
    ),
    "side-step {side}": (
        """sidestep {side}; step {side}; step to the {side}; move {side}; move to the {side};
        shuffle {side}; strafe {side}; walk sideways to the {side}; go sideways to the {side};
        slide to the {side}; side-step to the {side}; take side steps to your {side}; go {side};
        shift to the {side}; move laterally to the {side}; crab walk to the {side}; scoot {side};
        a person steps sideways to the {side}; edge to the {side}; keep stepping {side};
        step aside to the {side}; sidle {side}; walk to the {side} without turning;
        move over to your {side}; sideways {side}""",
        """shuffle sideways to the {side}; strafe to your {side}; take lateral steps to the {side};
        move sideways {side}; someone is sidestepping to the {side}; scoot over to the {side};
        step sideways to your {side}; slide {side}""",
    ),
    "turn {side}": (
        """turn to the {side}; rotate {side}; spin {side}; pivot {side}; turn {way}; rotate {way};
        spin {way}; turn {side} on the spot; turn {side} in place; turn around to the {side};
        face {side}; keep turning {side}; make a {side} turn; swivel to the {side}; {side} turn;
        rotate to your {side}; a person turns to the {side}; start turning {side}; twirl {side};
        spin around to the {side}; turn your body to the {side}; yaw {side}; wheel to the {side};
        turn towards your {side}; revolve to the {side}""",
        """pivot to your {side}; rotate {side} on the spot; spin to the {side} in place;
        someone is turning {side}; swivel {side}; turn yourself to the {side}; do a {side} turn;
        keep rotating to the {side}""",
    ),
    "squat": (
        """squat down; crouch; crouch down; get low; bend your knees; do a squat; hold a squat;
        lower your body; duck; duck down; go down low; sink into a squat; hunker down; get down;
        lower your hips; stay crouched; drop into a crouch; a person squats; stay low; squat low;
        crouch in place; squat on the spot; bend at the knees; make yourself small; deep squat;
        lower yourself; go into a squat""",
        """crouch low; get into a squatting position; drop down into a squat; hold a crouch;
        someone is squatting down; sink down low; bend your knees deeply; duck low""",
    ),
    "crouch-walk": (
        """crouch walk; walk crouched; walk low; sneak; sneak forward; creep forward; duck walk;
        walk with bent knees; walk while crouching; move forward in a crouch; stay low and walk;
        walk in a squat; creep along; walk stealthily; advance while crouched; prowl forward;
        a person walks in a crouch; keep low and move ahead; squat and walk; walk while ducking;
        crouch and go forward; sneak along; go forward low to the ground; skulk ahead""",
        """walk forward while crouched; sneak ahead; creep ahead staying low; walk in a low stance;
        someone is walking with their knees bent; move along crouching; crouched walking;
        duck down and walk forward""",
    ),
    "raise both hands": (
        """raise your hands; raise both arms; raise your arms; hands up; arms up; put your hands up;
        lift both arms; lift your hands; reach up; reach for the sky; both hands in the air;
        hold your arms overhead; put both hands above your head; surrender; both arms up;
        stretch your arms upward; throw your hands in the air; a person raises both hands;
        lift your arms high; hold both hands high; raise two hands; reach up with both hands;
        arms over your head; put your arms in the air; keep your hands up""",
        """put both arms up; lift both hands overhead; hold your hands up high; get your hands up;
        someone is raising both arms; reach for the ceiling with both arms; arms in the air;
        raise your arms above your head""",
    ),
    "raise {side} hand": (
        """raise your {side} hand; raise {side} arm; raise your {side} arm; {side} hand up;
        {side} arm up; lift your {side} hand; lift the {side} arm; put your {side} hand up;
        hold your {side} arm overhead; reach up with your {side} hand; {side} hand in the air;
        a person raises the {side} hand; stretch your {side} arm upward; keep your {side} hand up;
        hold up your {side} hand; put up only the {side} arm; raise one hand, the {side} one;
        lift your {side} arm high; {side} hand above your head; point up with your {side} hand;
        reach for the sky with the {side} arm; elevate your {side} hand; {side} arm overhead""",
        """put your {side} arm in the air; lift the {side} hand overhead; get your {side} hand up;
        someone is raising their {side} arm; hold the {side} hand up high; stick your {side} arm up;
        raise the {side} arm above your head; reach upward with your {side} arm""",
    ),
    "spread arms": (
        """spread your arms; arms out; arms out to the sides; t-pose; make a t shape; arms wide;
        stretch your arms out sideways; open your arms wide; hold your arms out; spread your wings;
        extend both arms to the sides; stand with outstretched arms; arms apart; stand like a t;
        hold your arms horizontal; a person spreads their arms; reach out to both sides;
        put your arms out like an airplane; stretch both arms wide; hands out to the sides;
        stand like a scarecrow; extend your arms sideways; keep your arms spread""",
        """do a t-pose; spread both arms wide; hold both arms out sideways; open both arms;
        someone is stretching their arms out to the sides; stick your arms out like wings;
        outstretch your arms; extend your arms out wide""",
    ),
    "carry a box": (
        """carry the box; walk while carrying a box; carry a package; carry a crate; haul a box;
        walk forward holding a box; transport a box; bring the box; deliver a parcel; carry a load;
        a person walks forward while carrying a box; walk with a box in your hands; move the box;
        carry something with both hands; hold a box and walk; carry the carton forward;
        take this box with you; walk holding a package; carry cargo; lug a crate; carry it""",
        """carry a parcel; walk along with a crate in your arms; someone is carrying a box;
        haul the package forward; bring this carton over; transport the crate;
        walk ahead carrying a load; deliver the box""",
    ),
    "pick something up": (
        """pick it up; pick up an object; pick something off the ground; grab it from the floor;
        walk and pick something up; bend down and pick it up; collect an item from the ground;
        a person walking forward picks up something off the ground; scoop it up; pick that up;
        go and pick up the object; fetch the thing on the floor; take it off the floor;
        stoop to grab something; pick up litter; retrieve the dropped item; grab the object;
        snatch it from the ground as you walk; gather something from the floor; pick up""",
        """pick the item up from the floor; grab something off the ground; pick up what fell;
        someone bends over to pick something up; collect the object from the floor;
        walk over and pick it up; scoop the thing off the ground; pick up the trash""",
    ),
    "walk and wave": (
        """wave; wave hello; wave at someone; wave while walking; walk by and wave; say hello;
        a person walks diagonally and waves at someone; greet someone; wave goodbye; wave your hand;
        give a wave; wave as you pass; walk past and greet them; wave to a friend; say hi;
        greet me with a wave; keep walking and wave; wave hi; wave to the crowd; wave at me""",
        """wave as you walk; give a friendly wave; someone is waving while walking by;
        wave to somebody; stroll past waving; greet them by waving; wave bye; say hello and wave""",
    ),
    "jog in a circle": (
        """run in a circle; jog in an arc; run in circles; jog around in a circle; run a lap;
        jog in a curve; run around; a person jogs in a counterclockwise arc; run along a curve;
        jog a loop; run in a loop; circle around at a jog; run round and round; jog laps;
        run a circular path; go in a circle; jog around a bend; run around in a ring;
        start jogging in an arc; make a circle running""",
        """run around in circles; jog along a circular path; someone is running in an arc;
        do a lap at a jog; run in a curve; jog round in a loop; jog circles; run a circle""",
    ),
    "put it on a shelf": (
        """place it on the shelf; put it up high; place an object up high; shelve it; stock a shelf;
        a person picks up an object from low down and places it up high; put it on the top shelf;
        lift it onto a shelf; move the object from the floor to a shelf; store it up high;
        set it on a high ledge; put the item away on the shelf; lift it up and place it high;
        take it from below and put it above; stow it overhead; place the object on a rack;
        put that away up high; load the shelf; set the thing on a shelf; put it in the cupboard""",
        """place the item on a high shelf; put the object up on the shelf; store it on the rack;
        someone is stocking a shelf; lift the thing onto the top shelf; set it up on the ledge;
        shelve the object; move it from down low to up high""",
    ),
}
