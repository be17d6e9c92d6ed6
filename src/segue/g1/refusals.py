"""Requests that no shipped behaviour meets, written by a language model.

They teach the text classifier a class of its own, since a sentence encoder puts any motion fairly
near every other.
"""

_LIST = """
    slow down; slower; go more slowly; ease off; speed up; faster;
    jump; jump up and down; jump forward; jump to the left; jump to the right; hop on one foot;
    leap over the gap; skip along; do a backflip; do a cartwheel; do a handstand; somersault;
    roll over; roll on the floor; lie down; lie on your back; fall over; go to sleep; sit down;
    sit on the chair; kneel; crawl; crawl forward on all fours; do push-ups; do sit-ups;
    do jumping jacks; do a plank; do the splits; do yoga; climb the stairs; walk up the stairs;
    go down the steps; climb the ladder; climb the wall; swim; fly; ride a bike; drive the car;
    dance; dance the tango; moonwalk; walk on your hands; walk on tiptoe; stand on one leg;
    stand on your head; lift your left leg; raise your right knee; kick; kick the ball;
    kick with your left foot; punch; punch with your right hand; hit him; attack; fight;
    throw the ball; catch the ball; push the cart; pull the rope; open the door; close the window;
    clap your hands; shake hands; cross your arms; salute; take a bow; nod; shake your head;
    turn your head; look left; look right; touch your toes; point at me; hug me; play the guitar;
    play tennis; sing a song; say hello; tell me a joke; make me a coffee; cook dinner;
    wash the dishes; sweep the floor; drink some water; write a letter; turn on the light;
    turn off the radio; turn up the volume; run the program; run the tests; follow me;
    go to the kitchen; find my keys; shut down; what time is it; how is the weather; who are you;
    hello; thank you; banana; the quick brown fox; raise the price; back up my files;
    put the box down; drop it; come back; come here; turn back; all right
"""
UNSUPPORTED = tuple(text.strip() for text in _LIST.split(";"))
